# Makes panel.csv and answers.json. From the project root: Rscript tests/time/answers.R
suppressMessages({library(nlme); library(plm); library(sandwich)})
set.seed(1)
d <- expand.grid(year = 1991:2020, firm = letters[1:8])
walk <- function(rho) as.vector(replicate(8, arima.sim(list(ar = rho), 30)))
d$x <- round(walk(0.6) + rnorm(30), 4)
d$kind <- sample(c("p", "q", "r"), nrow(d), TRUE)
d$w <- round(runif(nrow(d), 0.5, 3), 2)
d$y <- round(2 + 0.5 * d$x + (d$kind == "q") + 0.02 * (d$year - 2000) + walk(0.7) + rnorm(30) / 2, 4)
d$z <- round(1 + d$x + walk(-0.5), 4)
d <- d[sample(nrow(d), 205), ]
write.csv(d, "tests/time/panel.csv", row.names = FALSE, quote = FALSE)

sorted <- d[order(d$firm, d$year), ]
tight <- glsControl(tolerance = 1e-12, msTol = 1e-14)
generalised <- function(formula, rows, ...) {
  fit <- gls(formula, rows, correlation = corAR1(form = ~ year | firm), control = tight, ...)
  tests <- anova(fit, type = "marginal")
  list(estimate = unname(coef(fit)), std_error = unname(sqrt(diag(vcov(fit)))), sigma = fit$sigma,
       autocorrelation = unname(coef(fit$modelStruct$corStruct, unconstrained = FALSE)),
       log_likelihood = as.numeric(logLik(fit)), f = tests[-1, "F-value"])
}
summed <- function(model, effect, lags) {
  fit <- plm(y ~ x + w, pdata.frame(d, c("firm", "year")), model = model, effect = effect)
  unname(sqrt(diag(vcovSCC(fit, maxlag = lags))))
}
answers <- list(
  gls = list(
    panel = generalised(y ~ x + year + kind, sorted),
    one = generalised(y ~ x, sorted[sorted$firm == "a", ]),
    negative = generalised(z ~ x, sorted),
    weighted = generalised(y ~ x, sorted, weights = varFixed(~ I(1 / w)))
  ),
  scc = list(pooled = summed("pooling", "individual", 2), within = summed("within", "individual", 3),
             twoways = summed("within", "twoways", 0))
)
jsonlite::write_json(answers, "tests/time/answers.json", digits = NA, auto_unbox = TRUE, pretty = TRUE)
