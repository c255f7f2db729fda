# Writes smooths.csv, an invented table, and smooths.json, mgcv's results on it.
# From the project's root: Rscript tests/oracle/smooths.R
suppressMessages({ library(mgcv); library(jsonlite) })
set.seed(4)
n <- 400
d <- data.frame(
  x = round(runif(n), 3), z = round(rnorm(n), 3), t = round(runif(n, 0, 24), 2),
  u = round(rnorm(n), 2), w = round(runif(n, 0.3, 3), 2),
  g = factor(sample(sprintf("g%02d", 1:15), n, TRUE, 1:15)),
  h = factor(sample(sprintf("h%03d", 1:130), n, TRUE))
)
noise <- 0.4 * rnorm(n)
d$curved <- round(sin(2 * pi * d$x) + 0.3 * d$z^2 + 0.5 * d$u + noise, 3)
d$daily <- round(cos(2 * pi * d$t / 24) + 0.5 * sin(4 * pi * d$t / 24) + noise, 3)
d$grouped <- round(0.5 * d$u + 0.5 * rnorm(15)[d$g] + 0.4 * rnorm(130)[d$h] + noise, 3)
d$crossed <- round(sin(3 * d$x) + d$z + 2 * (d$x - 0.5) * d$z + noise, 3)
write.csv(d, "tests/oracle/smooths.csv", row.names = FALSE, quote = FALSE)

answer <- function(formula, weighted = FALSE) {
  d$weight <- if (weighted) d$w else 1
  fit <- gam(formula, data = d, weights = weight, method = "REML", knots = list(t = c(0, 24)))
  at <- predict(fit, d[1:100, ], se.fit = TRUE)
  list(
    estimates = I(unname(summary(fit)$p.coeff)), errors = I(unname(summary(fit)$p.table[, 2])),
    edf = I(summary(fit)$edf), sigma = sqrt(fit$sig2), fitted = unname(c(at$fit)),
    fitted_errors = unname(c(at$se.fit))
  )
}
answers <- list(
  "curved ~ u + s(x) + s(z)" = answer(curved ~ u + s(x) + s(z)),
  "daily ~ s(t, period=24)" = answer(daily ~ s(t, bs = "cc", k = 20)),
  "crossed ~ s(x) + s(z) + s(x, z)" = answer(crossed ~ s(x) + s(z) + ti(x, z)),
  "grouped ~ u + s(g)" = answer(grouped ~ u + s(g, bs = "re")),
  "grouped ~ u + s(h)" = answer(grouped ~ u + s(h, bs = "re"), weighted = TRUE),
  "grouped ~ u + s(h) + s(g)" = answer(grouped ~ u + s(h, bs = "re") + s(g, bs = "re"))
)
writeLines(toJSON(answers, digits = I(8), auto_unbox = TRUE), "tests/oracle/smooths.json")
