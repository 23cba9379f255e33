# The R peers of in_memory.py, crossed.py and likelihood.py.

# Times an HC1 fit on columns of doubles, and prints [seconds, megabytes beyond the data, [slope, standard error]].
time_hc1 <- function(arguments) {
  package <- arguments[1]
  n <- as.numeric(arguments[3])
  names <- c(paste0("x", seq_len(as.integer(arguments[4])) - 1), "y")
  input <- file(arguments[2], "rb")
  data <- as.data.frame(sapply(names, function(name) readBin(input, "double", n), simplify = FALSE))
  close(input)
  model <- reformulate(head(names, -1), "y")
  suppressMessages(library(package, character.only = TRUE))

  fit <- if (package == "fixest") function() {
    result <- feols(model, data, vcov = "HC1", nthreads = 0, lean = TRUE)
    c(coef(result)[["x0"]], se(result)[["x0"]])
  } else function() {
    result <- lm(model, data)
    c(coef(result)[["x0"]], sqrt(vcovHC(result, type = "HC1")["x0", "x0"]))
  }

  before <- sum(gc(reset = TRUE)[, 2])
  times <- c()
  while (length(times) < 3 && sum(times) < 30) times <- c(times, system.time(answer <- fit())[["elapsed"]])
  used <- gc()
  cat(sprintf("[%g, %g, [%.17g, %.17g]]\n", min(times), sum(used[, ncol(used)]) - before, answer[1], answer[2]))
}

# Does a job of crossed.py with fixest, and prints the seconds of the faster of two runs. As a command it runs once.
time_crossed <- function(path, source, job, formula, vcov, weights) {
  suppressMessages(library(fixest))
  compiler::enableJIT(0) # or else the second run would pay for compiling
  setFixest_nthreads(0)
  setFixest_notes(FALSE)
  if (vcov != "hetero") vcov <- as.formula(vcov)
  weights <- if (weights != "none") as.formula(weights)
  panel <- if (job == "lags") ~unit + year
  read <- function() data.table::fread(path, data.table = FALSE, nThread = parallel::detectCores())
  frame <- if (source == "frame") read()
  families <- list(poisson = "poisson", logit = binomial("logit"), probit = binomial("probit"))
  fitter <- if (job %in% names(families)) function(...) feglm(..., family = families[[job]]) else feols

  work <- function() {
    data <- if (source == "frame") frame else read()
    if (job == "event study") {
      data$since <- ifelse(is.na(data$first), -1, data$year - data$first)
      data$cell <- ifelse(data$since < 0, 0, data$first * 1000 + data$year)
      data$first[is.na(data$first)] <- 9999
    }
    fit <- fitter(as.formula(formula), data, vcov = vcov, weights = weights, panel.id = panel)
    if (job == "predictions") return(predict(fit, data))
    if (job != "slopes") return(capture.output(print(fit)))
    terms <- c("x0", "x0:x1")
    gradient <- c(1, mean(data$x1))
    c(gradient %*% coef(fit)[terms], gradient %*% stats::vcov(fit)[terms, terms] %*% gradient)
  }

  seconds <- function() {
    start <- Sys.time()
    work()
    as.numeric(Sys.time() - start, units = "secs")
  }
  cat(min(replicate(if (source == "command") 1 else 2, seconds())))
}

arguments <- commandArgs(trailingOnly = TRUE)
if (arguments[1] == "crossed") do.call(time_crossed, as.list(arguments[-1])) else time_hc1(arguments)
