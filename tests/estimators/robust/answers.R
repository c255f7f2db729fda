# Makes answers.json. From the project root: Rscript tests/robust/answers.R
library(MASS)
library(quantreg)

huber <- function(formula, data, w = rep(1, nrow(data))) {
  fit <- rlm(model.matrix(formula, data), data[[all.vars(formula)[1]]],
             weights = w, acc = 1e-14, maxit = 1000)
  stopifnot(fit$converged)
  table <- unname(summary(fit)$coefficients)
  list(estimates = table[, 1], std_errors = table[, 2], scale = fit$s, weights = fit$w)
}

quantiles <- function(formula, data, w = rep(1, nrow(data))) {
  environment(formula) <- environment()
  lapply(c("0.1" = 0.1, "0.5" = 0.5, "0.9" = 0.9), function(tau) {
    fit <- rq(formula, tau, data, weights = w)
    table <- unname(summary(fit, se = "nid")$coefficients)
    list(estimates = table[, 1], std_errors = table[, 2])
  })
}

elements <- read.csv("examples/elements.csv")
engel <- read.csv("../shared/reference/data/engel.csv")
stackloss <- read.csv("../shared/reference/data/stackloss.csv")

answers <- list(
  huber = list(
    stackloss = huber(stack.loss ~ Air.Flow + Water.Temp + Acid.Conc., stackloss),
    elements = huber(K ~ MP + X + r + block, elements),
    weighted = huber(K ~ MP + X + r + block, elements, elements$Z)
  ),
  quantile = list(
    engel = quantiles(foodexp ~ income, engel),
    elements = quantiles(K ~ MP + r, elements),
    weighted = quantiles(K ~ MP + r, elements, elements$Z)
  )
)
jsonlite::write_json(answers, "tests/robust/answers.json", digits = NA, auto_unbox = TRUE)
