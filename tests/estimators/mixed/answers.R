# Writes plots.csv and answers.json, by lme4, lmerTest and emmeans. Run from the project's root.
suppressMessages({library(lmerTest); library(emmeans)})
folder <- "tests/estimators/mixed/"

# Unbalanced: plots lie within sites, and are crossed with raters.
set.seed(27)
n <- 420
plot <- sample(110, n, TRUE, runif(110, 0.2, 1))
site <- sample(9, 110, TRUE)[plot]
rater <- sample(14, n, TRUE)
d <- data.frame(
  site = paste0("s", site), plot = sprintf("p%03d", plot), rater = sprintf("r%02d", rater),
  region = c("east", "north", "west")[site %% 3 + 1],
  feed = sample(c("a", "b", "c"), 110, TRUE)[plot],
  cut = sample(c("early", "late", "mid"), n, TRUE, c(3, 1, 2)),
  x = round(rnorm(n), 2), z = round(runif(n, 0, 4), 2), w = round(runif(n, 0.3, 3), 2)
)
d$mixed <- ifelse(d$region == "east", "u", sample(c("v", "w"), n, TRUE))
by_plot <- matrix(rnorm(220), 110) %*% matrix(c(1, 0, 0.3, 0.6), 2)
of_plot <- by_plot[plot, 1] + d$x * by_plot[plot, 2]
of_site <- 1.5 * rnorm(9)[site] + 0.4 * d$z * rnorm(9)[site]
of_rater <- 0.7 * rnorm(14)[rater] + (d$cut == "late") * rnorm(14, 1, 1.2)[rater] + (d$cut == "mid") * rnorm(14)[rater]
d$y <- round(10 + d$x + d$z / 2 + (d$feed == "b") + of_plot + of_site + of_rater + rnorm(n) / sqrt(d$w), 3)
# In `flat` the raters differ less than by chance, and in `tied` their slopes follow their intercepts.
noise <- rnorm(n)
noise <- noise - 0.5 * ave(noise, rater)
d$flat <- round(d$x + noise, 3)
d$tied <- round(d$x + (1 + d$x) * rnorm(14)[rater] + noise, 3)
write.csv(d, paste0(folder, "plots.csv"), row.names = FALSE, quote = FALSE)

tight <- lmerControl("bobyqa", optCtrl = list(rhoend = 1e-11, maxfun = 1e5), check.conv.singular = "ignore")
fitted <- function(formula, data, weighted = FALSE) {
  data$weight <- if (weighted) data$w else 1
  do.call(lmer, list(as.formula(formula), quote(data), weights = quote(weight), control = tight))
}
tested <- function(fit, type) {
  table <- anova(fit, type = type)
  list(df = I(table$NumDF), df_residual = I(table$DenDF), f = I(table$`F value`))
}
described <- function(fit, types = 1:3) {
  table <- coef(summary(fit))
  list(
    estimate = I(unname(table[, 1])), std_error = I(unname(table[, 2])), df = I(unname(table[, 3])),
    variances = as.data.frame(VarCorr(fit))[c("grp", "var1", "var2", "sdcor")],
    log_likelihood = as.numeric(logLik(fit)),
    anova = if (nrow(table) > 1) sapply(as.character(types), function(k) tested(fit, k), simplify = FALSE)
  )
}

seeded <- c(
  "y ~ x + feed + (1 | plot)", "y ~ x + z + (x | plot)", "y ~ x + z + (x || plot)",
  "y ~ x + (0 + x | plot)", "y ~ region + feed * cut + (1 | site/plot)",
  "y ~ mixed + x + (1 | site) + (1 | rater)", "y ~ x + offset(z) + (x | plot) + (1 | rater)",
  "y ~ x + z + cut + (x | plot) + (z | site) + (cut | rater)", "y ~ 0 + feed + x + (1 | site:rater)",
  "flat ~ x + (1 | rater)", "tied ~ x + (x | rater)"
)
both <- function(formula) {
  types <- if (grepl("~ 0", formula)) 1 else 1:3
  # lmerTest writes the hypotheses of types 1 and 2 as if there were no weights.
  list(plain = described(fitted(formula, d), types), weighted = described(fitted(formula, d, TRUE), setdiff(types, 1:2)))
}

published <- list(
  sleepstudy = "Reaction ~ Days + (Days | Subject)",
  Oats = "yield ~ Variety * factor(nitro) + (1 | Block/Variety)",
  Orthodont = "distance ~ age * Sex + (age | Subject)",
  Dyestuff2 = "Yield ~ 1 + (1 | Batch)",
  InstEval = "y ~ factor(service) + (1 | s) + (1 | d) + (1 | dept)"
)
table_named <- function(name) {
  table <- as.data.frame(get(data(list = name, package = c("lme4", "nlme"))))
  type.convert(data.frame(lapply(table, as.character)), as.is = TRUE)
}

split <- fitted("y ~ region + feed * cut + x + (1 | site/plot)", d)
grid <- function(...) emmeans(split, ..., lmer.df = "satterthwaite", nesting = NULL)
means <- function(found) setNames(as.data.frame(summary(found))[c("SE", "df", "emmean")], c("std_error", "df", "estimate"))
pairs_of <- function(found) {
  table <- as.data.frame(summary(pairs(found, reverse = TRUE), infer = TRUE))
  setNames(table[c("contrast", "estimate", "SE", "df", "p.value", "lower.CL")], c("contrast", "estimate", "std_error", "df", "p_value", "low"))
}
trends <- as.data.frame(emtrends(fitted("y ~ x * feed + (x | plot)", d), ~feed, "x", lmer.df = "satterthwaite"))
joint <- contest(split, rbind(c(0, 1, 0, -2, rep(0, 8)), c(rep(0, 7), 1, rep(0, 4))))
sloped <- fitted("y ~ x + (x | plot) + (1 | rater)", d)
nested <- lapply(c("y ~ x + (1 | plot)", "y ~ x + (x || plot)", "y ~ x + feed + (x | plot)"), fitted, d)
ratios <- anova(nested[[1]], nested[[2]], nested[[3]], (function(data) lm(y ~ x, data))(d))

answers <- list(
  seeded = sapply(seeded, both, simplify = FALSE),
  published = sapply(names(published), function(name) {
    c(formula = published[[name]], described(fitted(published[[name]], table_named(name)), 3))
  }, simplify = FALSE),
  means = list(region = means(grid(~region)), feed = means(grid(~feed))),
  contrasts = list(region = pairs_of(grid(~region)), cut_by_feed = pairs_of(grid(~ cut | feed))),
  slopes = list(estimate = trends$x.trend, std_error = trends$SE, df = trends$df),
  joint = list(f = joint$`F value`, df_residual = joint$DenDF),
  effects = as.data.frame(ranef(sloped)),
  ratios = list(parameters = ratios$npar, aic = ratios$AIC, bic = ratios$BIC, p_value = ratios$`Pr(>Chisq)`[-1])
)
jsonlite::write_json(answers, paste0(folder, "answers.json"), digits = I(9), auto_unbox = TRUE, na = "null", dataframe = "columns")
