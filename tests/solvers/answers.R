# Writes answers.json: leaps on Hitters and glmnet on diabetes. Run from the project's root.
library(leaps)
library(glmnet)

hitters <- na.omit(read.csv("../shared/reference/data/Hitters.csv", row.names = 1))
subsets <- function(method) {
  found <- summary(regsubsets(Salary ~ ., hitters, nvmax = 19, method = method))
  chosen <- apply(found$which[, -1], 1, function(row) I(unname(which(row)) - 1), simplify = FALSE)
  list(terms = unname(chosen), rss = found$rss)
}

diabetes <- as.matrix(read.csv("../shared/reference/data/diabetes.csv"))
strengths <- c(30, 10, 3, 1, 0.1, 0.01)
net <- function(mix, standardize) {
  fit <- glmnet(diabetes[, 1:10], diabetes[, 11], alpha = mix, lambda = strengths,
                standardize = standardize, thresh = 1e-26, maxit = 1e8)
  list(mix = mix, standardize = standardize, strengths = strengths,
       estimates = unname(t(as.matrix(fit$beta))))
}

answers <- list(
  leaps = sapply(c("exhaustive", "forward", "backward"), subsets, simplify = FALSE),
  glmnet = list(net(0.5, TRUE), net(0.1, TRUE), net(0, TRUE), net(1, TRUE), net(0.5, FALSE))
)
jsonlite::write_json(answers, "tests/solvers/answers.json", digits = NA, auto_unbox = TRUE)
