# Writes survey.csv, an invented table, and answers.json, R's results on it and on the public
# reference data. From the project's root: Rscript tests/oracle/answers.R
suppressMessages({
  library(splines); library(car); library(sandwich); library(lmtest); library(emmeans)
  library(jsonlite)
})
set.seed(1)
n <- 240
d <- data.frame(
  x = round(runif(n, 1, 9), 2), z = round(rnorm(n, 5, 2), 2), u = round(rexp(n) + 0.1, 2),
  a = sample(c("p", "q"), n, TRUE, c(0.65, 0.35)),
  b = sample(c("u", "v", "w"), n, TRUE, c(0.5, 0.3, 0.2)),
  g = sample(letters[1:10], n, TRUE), stars = sample(c(1, 2, 5, 10), n, TRUE),
  ok = runif(n) < 0.4, w = round(runif(n, 0.3, 3), 2), site = sample(1:15, n, TRUE)
)
d$y <- round(20 + d$x + 0.2 * d$z^2 + 3 * (d$a == "q") * (d$b == "v") + rnorm(n) * sqrt(d$x), 2)
d$gappy <- replace(round(d$z + rnorm(n), 2), sample(n, 17), NA)
write.csv(d, "tests/oracle/survey.csv", row.names = FALSE, quote = FALSE, na = "")

steps <- function(v, order = sort(unique(v))) {
  f <- factor(v, order)
  contrasts(f) <- 1 * outer(seq_along(order), seq_along(order)[-1], ">=")
  f
}
summed <- function(v) C(factor(v), contr.sum)
same <- c(
  "y ~ 1", "y ~ x + z", "y ~ 0 + x + z", "y ~ x * z * u", "y ~ (x + z + u + w)^3", "y ~ a * b",
  "y ~ b:a", "y ~ 0 + a:b", "y ~ a + a:b", "y ~ a / b", "y ~ (a + ok) / b", "y ~ a / b / x",
  "y ~ 0 + a + b", "y ~ 0 + a * b", "y ~ x + b - 1", "y ~ x:b", "y ~ x + x:b", "y ~ b + x:b",
  "y ~ 0 + x:a + b", "y ~ 0 + x + x:a", "y ~ 0 + x + x:a + x:b", "y ~ a:b + a:ok", "y ~ a:x + a:b",
  "y ~ a * b * ok", "y ~ a * b * ok - a:b:ok", "y ~ a * b * x - b:x", "y ~ (a + b + x)^2",
  "y ~ z:x + x + z", "y ~ g * x", "y ~ g * a", "y ~ 0 + g + g:x + g:z", "y ~ a / g", "y ~ g + b:g:x",
  "y ~ ok", "y ~ x:ok", "y ~ I(x > 4) * z", "y ~ I(x > 3 & z <= 6) + I(b == \"v\")",
  "log(y) ~ log2(x) + log10(u) + log1p(w) + sqrt(x)", "I(y / x) ~ exp(-u) + abs(z - 5) + tanh(z)",
  "y ~ sin(x) + cos(x) + pmin(x, z) + pmax(x, 3, u)", "y ~ I(x^2) + I(-x^3 / 2) + I(u^-0.5)",
  "y ~ x + offset(2 * z) + offset(u)", "y ~ scale(x) * scale(log(u))", "y ~ poly(x, 4)",
  "y ~ poly(x, 3, raw = TRUE) + z", "y ~ poly(x, 2) * b", "y ~ g * poly(x, 2)",
  "y ~ poly(x, 2):poly(z, 3)", "y ~ bs(x, df = 6)", "y ~ bs(x)", "y ~ bs(z, df = 4, degree = 1)",
  "y ~ bs(x, knots = c(3, 6), degree = 2)", "y ~ ns(x, df = 4)", "y ~ ns(x, df = 1)",
  "y ~ ns(u, df = 2) * a", "y ~ ns(x, knots = c(2, 5.5))", "y ~ factor(stars) + gappy",
  "y ~ x + z + I(x - z) + u"
)
translated <- c(
  "y ~ x + x^2 + x**3" = "y ~ x + I(x^2) + I(x^3)",
  "y ~ center(x) * a" = "y ~ scale(x, scale = FALSE) * a",
  "y ~ C(b, base=\"v\") * x" = "y ~ relevel(factor(b), \"v\") * x",
  "y ~ C(b, coding=\"sum\") * C(a, coding=\"sum\")" = "y ~ summed(b) * summed(a)",
  "y ~ x * C(g, coding=\"sum\")" = "y ~ x * summed(g)",
  "y ~ ordinal(stars) * a" = "y ~ steps(stars) * a",
  "y ~ ordinal(b, \"w\", \"u\", \"v\") + x" = "y ~ steps(b, c(\"w\", \"u\", \"v\")) + x",
  "y ~ . - gappy - g" = "y ~ x + z + u + a + b + stars + ok + w + site"
)
beyond <- transform(d[1:6, ], x = c(-1, 0.5, 3, 8, 9.5, 12), z = c(-4, 2, 5, 7, 9, 15))
formulas <- lapply(c(setNames(same, same), translated), function(text) {
  m <- lm(as.formula(text), d)
  list(
    names = names(coef(m)), estimates = unname(coef(m)), std_errors = unname(sqrt(diag(vcov(m)))),
    beyond = if (grepl("poly|[bn]s\\(|scale|offset", text)) unname(suppressWarnings(predict(m, beyond)))
  )
})

# Type 3 under sum coding, whatever the coding of the fit.
type3 <- function(text, data, ...) {
  old <- options(contrasts = c("contr.sum", "contr.poly")); on.exit(options(old))
  Anova(lm(as.formula(text), data, weights = w), type = 3, ...)[-1, ]
}
columns <- function(table) list(
  df = table$Df, sum_sq = table$`Sum Sq`, f = table[[grep("^F", names(table))]], p_value = table$`Pr(>F)`
)
inference <- function(text, data, cluster, hypotheses, factor, number) {
  data$cluster <- data[[cluster]]
  m <- lm(as.formula(text), data, weights = w)
  s <- summary(m)
  used <- as.integer(names(resid(m)))
  covariances <- lapply(setNames(nm = paste0("HC", 0:3)), function(type) vcovHC(m, type))
  covariances$classical <- vcov(m)
  covariances$cluster <- vcovCL(m, data$cluster[used], type = "HC1")
  inflation <- suppressMessages(vif(m))
  means <- function(...) summary(suppressMessages(emmeans(m, ..., data = data[used, ])))
  at <- unname(quantile(data[[number]], c(0.1, 0.6)))
  head <- data[used[1:8], ]
  list(
    covariances = covariances,
    intervals = unname(confint(m, level = 0.9)),
    p_values = unname(coef(s)[, 4]),
    statistics = lapply(list(
      sigma = s$sigma, r_squared = s$r.squared, adj_r_squared = s$adj.r.squared,
      f = s$fstatistic[[1]], log_likelihood = c(logLik(m)), aic = AIC(m), bic = BIC(m)
    ), unbox),
    cluster_p_values = unname(coeftest(m, covariances$cluster, df = length(unique(data$cluster[used])) - 1)[, 4]),
    tests = lapply(covariances, function(v) unbox(linearHypothesis(m, hypotheses, vcov. = v)$F[2])),
    anova = list(`1` = columns(anova(m)), `2` = columns(Anova(m)), `3` = columns(type3(text, data))),
    anova_hc3 = list(
      `2` = columns(suppressMessages(Anova(m, vcov. = covariances$HC3))),
      `3` = columns(suppressMessages(type3(text, data, vcov. = function(m) vcovHC(m, "HC3"))))
    ),
    influence = lapply(list(
      row = used - 1, fitted = fitted(m), residual = resid(m), leverage = hatvalues(m),
      standardized = rstandard(m), studentized = rstudent(m), cooks_distance = cooks.distance(m)
    ), unname),
    vif = unname(if (is.matrix(inflation)) inflation[, 1] else inflation),
    correlations = unname(cov.wt(model.matrix(m)[, -1], data$w[used], cor = TRUE)$cor),
    level_means = as.list(means(factor)[c("emmean", "SE", "lower.CL")]),
    at = at,
    number_means = as.list(means(number, at = setNames(list(at), number))[c("emmean", "SE", "lower.CL")]),
    predicted_rows = used[1:8] - 1,
    confidence = unname(predict(m, head, interval = "confidence")),
    prediction = unname(predict(m, head, interval = "prediction", weights = head$w, level = 0.8))
  )
}
reference <- function(name) transform(read.csv(file.path("../shared/reference/data", name)), w = 1)
prestige <- reference("Prestige.csv")
prestige$type[prestige$type == ""] <- NA
prestige$block <- seq_len(nrow(prestige)) %% 12
warpbreaks <- transform(reference("warpbreaks.csv"), block = 1:54 %% 9)
warpbreaks$position <- 1:54 %% 7
answers <- list(
  formulas = formulas,
  survey = inference(
    "y ~ a * b + log(x) * ok + gappy + g", d, "site", c("bv = bw", "2*gappy + aq = 1"), "b", "x"
  ),
  prestige = inference(
    "prestige ~ education + log(income) * type + women", prestige, "block",
    c("typeprof = typewc", "education + 10*women = 3"), "type", "income"
  ),
  warpbreaks = inference(
    "breaks ~ wool * tension + position", warpbreaks, "block",
    c("tensionL = tensionM", "woolB = 2"), "tension", "position"
  ),
  empty_cell = local({
    m <- lm(y ~ a * b + x, subset(d, !(a == "q" & b == "w")))
    list(`1` = columns(anova(m)), `2` = columns(suppressMessages(Anova(m))))
  })
)
writeLines(toJSON(answers, digits = I(13), na = "null", null = "null"), "tests/oracle/answers.json")
