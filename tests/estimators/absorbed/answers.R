# Makes workers.csv, which is invented, and answers.json.
# From the project root, with fixest 0.14: Rscript tests/panels/answers.R FOLDER
# The folder holds what published.R writes.
library(fixest)

set.seed(1)
n <- 260
d <- data.frame(worker = sample(70, n, TRUE), year = sample(2001:2005, n, TRUE))
d$firm <- paste0("f", (d$worker + sample(0:2, n, TRUE)) %% 14)
d$region <- d$worker %% 9
d$x <- round(rnorm(n) + d$worker / 30, 3)
d$z <- round(rnorm(n), 3)
d$w <- round(runif(n, 0.5, 3), 2)
d$y <- round(d$x - d$z / 2 + sin(d$worker) + (d$year - 2000) / 4 + rnorm(n) * (1 + abs(d$z)), 3)
d$z[c(5, 50)] <- NA
write.csv(d, "tests/panels/workers.csv", row.names = FALSE, na = "", quote = FALSE)

answer <- function(file, formula, cluster, weights = NULL) {
  data <- read.csv(file, na.strings = "")
  data$each <- if (is.null(weights)) 1 else data[[weights]]
  fit <- feols(as.formula(formula), data, weights = ~each, fixef.tol = 1e-11, notes = FALSE)
  table <- unname(coeftable(fit, cluster = cluster, vcov_fix = FALSE))
  list(file = basename(file), formula = gsub("^", ":", formula, fixed = TRUE), cluster = cluster,
       weights = weights, n = nobs(fit), estimates = I(table[, 1]), std_errors = I(table[, 2]),
       p_values = I(table[, 4]), classical = I(unname(se(fit, vcov = "iid"))),
       r_squared = unname(r2(fit, "r2")), within_r_squared = unname(r2(fit, "wr2")))
}

workers <- "tests/panels/workers.csv"
fatalities <- file.path(commandArgs(TRUE), "Fatalities.csv")
wages <- file.path(commandArgs(TRUE), "Wages.csv")
answers <- list(
  answer(workers, "y ~ x + z | worker", "worker"),
  answer(workers, "y ~ x + z | worker + year", "worker"),
  answer(workers, "y ~ x + z | worker + year", "region", "w"),
  answer(workers, "y ~ x + z | worker + year", "firm"),
  answer(workers, "y ~ x + z | year + firm + worker", "firm", "w"),
  answer(workers, "y ~ x + z | worker + firm^year", "worker"),
  answer(fatalities, "I(fatal / pop * 10000) ~ beertax | state", "state"),
  answer(fatalities, "I(fatal / pop * 10000) ~ beertax | state + year", "state"),
  answer(fatalities, "log(fatal) ~ beertax + unemp + log(income) + jail | state + year", "state", "pop"),
  answer(wages, "lwage ~ exp + I(exp * exp) + wks + union + married | id", "id"),
  answer(wages, "lwage ~ I(exp * exp) + wks + union + married | id + year", "id"),
  answer(wages, "lwage ~ wks + union | id + year", "year")
)
jsonlite::write_json(answers, "tests/panels/answers.json", digits = NA, auto_unbox = TRUE, null = "null")
