# Makes answers.json. From the project root: Rscript tests/inference/answers.R
suppressMessages({library(emmeans); library(sandwich); library(lmtest); library(car)})
d <- read.csv("tests/oracle/survey.csv", stringsAsFactors = TRUE)
d$site <- factor(d$site)
# Plots nested in b, with unequal numbers of them: once numbered within b, and once throughout.
d$plot <- factor(paste0("p", seq_len(nrow(d)) %% (1 + as.integer(d$b))))
d$field <- factor(paste0(d$b, d$plot))
d$few <- factor(pmin(d$stars, 3))

columns <- function(table, ...) {
  table <- as.data.frame(summary(table, infer = TRUE, ...))
  at <- match("SE", names(table))
  list(estimate = table[[at - 1]], std_error = table$SE, low = table$lower.CL, high = table$upper.CL,
       p_value = table$p.value)
}
pairs_of <- function(fit, specs, adjust, ...) columns(contrast(emmeans(fit, specs, ...), "revpairwise", adjust = adjust))
design <- function(fit, ...) {
  set.seed(1)
  means <- emmeans(fit, "b", ...)
  versus <- contrast(means, "trt.vs.ctrl", ref = 2, adjust = "none")
  t <- summary(versus)$t.ratio
  correlation <- cov2cor(vcov(versus))
  exactly <- mvtnorm::TVPACK(1e-9)
  inside <- function(q) {
    corner <- function(a, b) mvtnorm::pmvt(upper = c(a, b), corr = correlation, df = fit$df.residual, algorithm = exactly)
    as.numeric(corner(q, q) - corner(q, -q) - corner(-q, q) + corner(-q, -q))
  }
  list(means = columns(means), tukey = pairs_of(fit, "b", "tukey", ...), holm = pairs_of(fit, "b", "holm", ...),
       dunnett = list(p_value = 1 - sapply(abs(t), inside), reach = uniroot(function(q) inside(q) - 0.95, c(1, 4), tol = 1e-9)$root))
}
crossed <- lm(y ~ b * a + x, d)
sloped <- lm(y ~ b * x + z, d)
plain <- lm(y ~ x + z + b, d)
errors <- function(matrix) unname(sqrt(diag(matrix)))
named <- function(fit) {
  outlier <- outlierTest(fit, cutoff = Inf, n.max = 1)
  tests <- list(bptest(fit), dwtest(fit), resettest(fit))
  e <- residuals(fit)
  jb <- length(e) * (mean(e^3)^2 / mean(e^2)^3 / 6 + (mean(e^4) / mean(e^2)^2 - 3)^2 / 24)
  list(statistic = unname(c(sapply(tests, `[[`, "statistic"), jb, outlier$rstudent)),
       p_value = unname(c(sapply(tests, `[[`, "p.value"), pchisq(jb, 2, lower.tail = FALSE), min(1, outlier$bonf.p))))
}
answers <- list(
  designs = list(
    unbalanced = design(crossed),
    weighted = design(lm(y ~ b * a + x, d, weights = w)),
    covariate = design(sloped),
    nested = design(lm(y ~ b / plot + a, d)),
    nested_by_rows = design(lm(y ~ b + field + a, d)),
    computed = design(lm(y ~ b + few, d)),
    robust = design(crossed, vcov. = vcovHC(crossed))
  ),
  means_by = columns(emmeans(crossed, ~ b | a)),
  pairs_by = pairs_of(crossed, ~ b | a, "tukey"),
  many_levels = pairs_of(lm(y ~ site + x, d), "site", "tukey"),
  ratios = columns(contrast(emmeans(lm(log(y) ~ b + x, d), "b"), "revpairwise"), type = "response"),
  slopes_by = columns(emtrends(sloped, "b", var = "x")),
  hac = list(
    usual = errors(NeweyWest(plain, lag = 4, prewhite = FALSE, adjust = TRUE)),
    long = errors(NeweyWest(plain, lag = 50, prewhite = FALSE, adjust = TRUE)),
    weighted = errors(NeweyWest(update(plain, weights = w), lag = 4, prewhite = FALSE, adjust = TRUE))
  ),
  two_way = errors(vcovCL(plain, cluster = ~ site + g, type = "HC1")),
  named = list(long = named(plain), short = named(lm(y ~ x + z + b, d[1:60, ])))
)
jsonlite::write_json(answers, "tests/inference/answers.json", digits = NA, auto_unbox = TRUE)
