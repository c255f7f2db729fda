# Writes answers.json and bench.csv: Rscript answers.R
# It needs MASS, car, robustbase, quadprog, pls and jsonlite. The tests read published tables from R.
suppressMessages({library(MASS); library(car); library(robustbase); library(quadprog); library(pls)})
library(jsonlite)

set.seed(1)
n <- 120
d <- data.frame(dose = rep(c(1, 2, 5, 10, 20, 50), 20), g = sample(c("a", "b", "c"), n, TRUE))
for (name in c("a", "b", "c")) d[[name]] <- rnorm(n)
d$b <- d$b + 0.8 * d$a
d$w <- runif(n, 0.5, 3)
d$signal <- (2 + 0.3 * d$dose + (d$g == "b") + rnorm(n, 0, 0.3))^1.4
d$mix <- 1 + 0.9 * d$a - 0.3 * d$b + 0.5 * d$c + rnorm(n)
d$spoilt <- 1 + 2 * d$a - d$b + 3 * (d$g == "c") + rnorm(n) / sqrt(d$w)
d$x <- d$a
d$x[1:20] <- d$x[1:20] + 9
d$spoilt[21:28] <- d$spoilt[21:28] + 15
write.csv(rapply(d, round, "numeric", how = "replace", digits = 4), "bench.csv", row.names = FALSE)
tables <- list(bench = read.csv("bench.csv"), starsCYG = starsCYG, hbk = hbk, phones = data.frame(phones))
weights_of <- function(data, weighted) if (weighted) data$w else rep(1, nrow(data))

forms <- Map(function(formula, saturated, weighted) {
  data <- tables$bench
  data$w <- weights_of(data, weighted)
  fit <- lm(as.formula(formula), data, weights = w)
  test <- anova(fit, lm(as.formula(saturated), data, weights = w))
  likelihood <- function(power) {
    data$signal <- (data$signal / exp(mean(log(data$signal))))^power / power
    c(logLik(lm(as.formula(formula), data, weights = w)))
  }
  powers <- seq(0.3, 1.2, 1e-4)
  # MASS does not weight the response, and car stops its search at about three digits.
  profile <- if (!weighted) boxcox(as.formula(formula), data = data, lambda = powers, plotit = FALSE)
  list(formula = formula, weighted = weighted,
       lack_of_fit = c(test$F[2], test$Df[2], test$Res.Df[2], test$`Pr(>F)`[2]),
       likeliest = optimize(likelihood, c(0, 2), maximum = TRUE, tol = 1e-10)$maximum,
       power = unname(coef(powerTransform(as.formula(formula), data, weights = w))),
       ends = if (!weighted) range(powers[profile$y > max(profile$y) - qchisq(0.95, 1) / 2]) else numeric())
}, c("signal ~ dose", "signal ~ dose + g", "signal ~ dose + g"),
   c("signal ~ factor(dose)", "signal ~ factor(dose) * g", "signal ~ factor(dose) * g"),
   c(FALSE, FALSE, TRUE), USE.NAMES = FALSE)

mm <- Map(function(table, formula, weighted) {
  data <- tables[[table]]
  data$w <- weights_of(data, weighted)
  control <- lmrob.control(rel.tol = 1e-12, refine.tol = 1e-12, k.max = 5000, max.it = 5000)
  fit <- lmrob(as.formula(formula), data, weights = w, control = control)
  list(table = table, formula = formula, weighted = weighted, estimates = unname(coef(fit)),
       scale = fit$scale, weights = unname(fit$rweights))
}, c("starsCYG", "hbk", "phones", "bench", "bench", "bench"),
   c("log.light ~ log.Te", "Y ~ X1 + X2 + X3", "calls ~ year", "spoilt ~ a + b", rep("spoilt ~ x + b + g", 2)),
   c(rep(FALSE, 5), TRUE), USE.NAMES = FALSE)

constrained <- function(texts, rows, bounds, equations = 0, weighted = FALSE) {
  data <- tables$bench
  X <- cbind(1, data$a, data$b, data$c)
  w <- weights_of(data, weighted)
  found <- solve.QP(crossprod(X, w * X), crossprod(X, w * data$mix), t(rows), bounds, equations)
  list(constraints = I(texts), weighted = weighted, estimates = found$solution)
}
slopes <- cbind(0, diag(3))
constraints <- list(
  constrained("positive", slopes, rep(0, 3)),
  constrained(c("a + b + c = 1", "positive"), rbind(c(0, 1, 1, 1), slopes), c(1, 0, 0, 0), 1),
  constrained(c("a + b + c = 1", "positive"), rbind(c(0, 1, 1, 1), slopes), c(1, 0, 0, 0), 1, TRUE),
  constrained(c("a <= b <= c", "Intercept >= 2 * c + 1"), rbind(c(0, -1, 1, 0), c(0, 0, -1, 1), c(1, 0, 0, -2)), c(0, 0, 1)),
  constrained(c("a = 2 * c", "-0.1 <= b <= 0.1"), rbind(c(0, 1, 0, -2), c(0, 0, 1, 0), c(0, 0, -1, 0)), c(0, -0.1, -0.1), 1)
)

components <- function(table, y, X, scale, most) {
  fit <- plsr(y ~ X, most, scale = scale, validation = "LOO")
  units <- if (scale) apply(X, 2, sd) else 1
  some <- unique(round(seq(1, ncol(X), length.out = 12)))
  list(table = table, standardize = scale, columns = I(some - 1),
       slopes = t(fit$coefficients[, 1, ] / units)[, some], press = c(fit$validation$PRESS))
}
X <- as.matrix(tables$bench[c("dose", "a", "b", "c", "x")])
pls <- list(components("bench", tables$bench$mix, X, TRUE, 4), components("bench", tables$bench$mix, X, FALSE, 4),
            components("gasoline", gasoline$octane, unclass(gasoline$NIR), TRUE, 10),
            components("gasoline", gasoline$octane, unclass(gasoline$NIR), FALSE, 10))

write_json(list(forms = forms, mm = mm, constraints = constraints, components = pls), "answers.json",
           digits = NA, auto_unbox = TRUE)
