# Writes a data frame among the other objects of a working session, in each of R's forms: Rscript workspace.R
wages <- data.frame(
  y = c(1.5, 2, NA, 4, 7, 3), x = 1:6, union = c(0, 1, 0, 1, 1, 0), note = c("a?b", "", "\\?", "\u00e9 \n", NA, "b"),
  region = addNA(factor(c("north", NA, "south", NA, "north", "south")))
)
straight <- lm(y ~ x, wages)
logit <- glm(union ~ x, binomial, wages)
compiled <- compiler::cmpfun(function(n, ...) for (i in seq_len(n)) if (i > 1) stop("never run") else function() i)
long <- reformulate(paste0("x", 1:1500), "y")
waiting <- (function(argument, ...) environment())(stop("never run"), 1)
others <- list(
  new("externalptr"), as.raw(1:3), 1i, sum, `if`, 1:2e9, quote(f(x, )), asNamespace("stats"), .BaseNamespaceEnv,
  as.environment("package:stats"), expression(a + b), setClass("Point", representation(x = "numeric"))(x = 1)
)
saved <- c("straight", "logit", "compiled", "long", "waiting", "others", "wages")
save(list = saved, file = "workspace.RData", compress = "xz")
save(list = setdiff(saved, "others"), file = "workspace_ascii.RData", ascii = TRUE, compress = "xz")
