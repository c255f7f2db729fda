# Writes answers.json: Rscript answers.R PATH_OF_AN_RSCRIPT_WITH_FIXEST
# It needs AER, sandwich, car and jsonlite. AER's own tables are read from R by the tests.
fixest <- length(commandArgs(TRUE)) == 0
library(jsonlite)

if (!fixest) {
  set.seed(1)
  n <- 360
  d <- data.frame(unit = rep(1:45, each = 8), year = rep(1:8, 45), g = sample(c("a", "b", "c"), n, TRUE))
  for (name in c("z1", "z2", "z3", "w", "u")) d[[name]] <- rnorm(n)
  own <- rnorm(45)[d$unit]
  d$x1 <- 5 + d$z1 + 0.6 * d$z2 + 0.4 * d$w + d$u + own + rnorm(n)
  d$x2 <- d$z3 - 0.5 * d$z1 + 0.5 * d$u + rnorm(n)
  d$y <- 2 + d$x1 - d$x2 + d$w + (d$g == "b") + own + d$year / 5 - 2 * d$u + rnorm(n) * (1 + abs(d$z1))
  d$p <- runif(n, 1, 3)
  d <- d[-sample(n, 30), names(d) != "u"]
  write.csv(rapply(d, round, "numeric", how = "replace", digits = 4), "panel.csv", row.names = FALSE)
  suppressMessages(library(AER))
  data(CigarettesSW); data(CollegeDistance)
  saveRDS(list(CigarettesSW = CigarettesSW, CollegeDistance = CollegeDistance), "tables.rds")
}
tables <- c(readRDS("tables.rds"), list(panel = read.csv("panel.csv")))
case <- function(table, other, instrumented, instruments, response = "y", absorbed = NULL, weights = NULL, cluster = NULL)
  as.list(environment())
cases <- list(
  case("CigarettesSW", "log(income/population/cpi)", "log(price/cpi)", "I((taxs - tax)/cpi) + I(tax/cpi)", "log(packs)", cluster = "state"),
  case("CigarettesSW", "log(income/population/cpi)", "log(price/cpi)", "I(tax/cpi)", "log(packs)", "state + year", cluster = "state"),
  case("CollegeDistance", "urban + gender + ethnicity + unemp", "education", "distance", "wage"),
  case("panel", "w + g", "x1 + x2", "z1 + z2 + z3", cluster = "unit"),
  case("panel", "w + g", "x1", "z1 + z2", weights = "p", cluster = "unit"),
  case("panel", "1", "x1", "z1"),
  case("panel", "w + g", "x1 + x2", "z1 + z2 + z3", absorbed = "unit + year", cluster = "unit"),
  case("panel", "w", "x1", "z1 + z2", absorbed = "unit + year", weights = "p", cluster = "unit")
)
ours <- function(one) paste0(one$response, " ~ ", paste(c(one$other, one$absorbed, one$instrumented), collapse = " | "), " ~ ", one$instruments)
answer <- function(one, by, errors, table, first, ...) list(
  table = one$table, formula = ours(one), weights = one$weights, by = by, errors = errors,
  cluster = if (errors == "CR1") one$cluster,
  estimates = as.list(table[, 1]), std_errors = as.list(table[, 2]), first_stage = I(unname(first)), ...
)

by_aer <- function(one) {
  d <- tables[[one$table]]
  d$weight <- if (is.null(one$weights)) 1 else d[[one$weights]]
  formula <- as.formula(paste(one$response, "~", one$other, "+", one$instrumented, "|", one$other, "+", one$instruments))
  fit <- if (is.null(one$weights)) ivreg(formula, data = d) else ivreg(formula, data = d, weights = weight)
  kinds <- list(classical = NULL, HC0 = function(m) vcovHC(m, type = "HC0"), HC1 = function(m) vcovHC(m, type = "HC1"))
  lapply(names(kinds), function(errors) {
    s <- summary(fit, vcov. = kinds[[errors]], diagnostics = TRUE)
    tests <- s$diagnostics
    answer(one, "AER", errors, coef(s), tests[grep("Weak", rownames(tests)), 3],
      wu_hausman = tests["Wu-Hausman", 3:4], sargan = if (errors == "classical") tests["Sargan", 3:4],
      r_squared = s$r.squared, sigma = s$sigma, overall = s$waldtest[1])
  })
}

by_fixest <- function(one) {
  d <- tables[[one$table]]
  kinds <- list(classical = "iid", HC1 = "hetero")
  if (!is.null(one$cluster)) kinds$CR1 <- as.formula(paste("~", one$cluster))
  lapply(names(kinds), function(errors) {
    given <- list(as.formula(ours(one)), d, vcov = kinds[[errors]], fixef.tol = 1e-11)
    if (!is.null(one$weights)) given$weights <- d[[one$weights]]
    fit <- do.call(fixest::feols, given)
    first <- vapply(fixest::fitstat(fit, "ivwald1"), function(test) test$stat, 0)
    tests <- if (errors == "classical") fixest::fitstat(fit, c("wh", "sargan"))
    figures <- function(test) if (is.list(test)) c(test$stat, test$p)
    answer(one, "fixest", errors, fit$coeftable, first, wu_hausman = figures(tests$wh),
      sargan = if (is.null(one$weights)) figures(tests$sargan)) # with weights, fixest's is negative
  })
}

if (fixest) {
  cat(toJSON(unlist(lapply(cases, by_fixest), FALSE), auto_unbox = TRUE, digits = I(15), null = "null", na = "null"))
} else {
  plain <- Filter(function(one) is.null(one$absorbed), cases)
  other_r <- c("-u", "R_HOME", "-u", "R_LIBS_SITE", commandArgs(TRUE)[1], "answers.R")
  others <- fromJSON(system2("env", other_r, stdout = TRUE), simplifyVector = FALSE)
  ordinary <- lm(y ~ x1 + x2 + w + g, tables$panel)
  texts <- c("x1 / x2", "exp(w) - 1", "-x1 / (2 * w)", "sqrt(x1^2 + x2^2)", "x1 * gb / log(w + 3)")
  delta <- lapply(texts, function(text) list(
    text = sub("gb", "g[b]", text), estimate = car::deltaMethod(ordinary, text)$Estimate,
    classical = car::deltaMethod(ordinary, text)$SE, HC3 = car::deltaMethod(ordinary, text, vcov. = vcovHC(ordinary))$SE
  ))
  answers <- list(fits = c(unlist(lapply(plain, by_aer), FALSE), others), delta = delta)
  writeLines(toJSON(answers, auto_unbox = TRUE, digits = I(15), null = "null", na = "null"), "answers.json")
  unlink("tables.rds")
}
