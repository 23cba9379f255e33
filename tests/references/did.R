# Writes did.csv, a simulated panel, and did.json, its averages by the packages did and fixest. Run it in this folder.

set.seed(1)
panel <- expand.grid(year = 2001:2008, unit = 1:40)
panel$first <- c(2004, 2005, 2007, 0)[panel$unit %% 4 + 1]
since <- ifelse(panel$first == 0, -1, panel$year - panel$first)
panel$y <- round(panel$unit / 10 + pmax(since + 1, 0) * (2009 - panel$first) / 5 + rnorm(nrow(panel)), 4)
write.csv(panel, "did.csv", row.names = FALSE)

cells <- function(anticipation) did::att_gt(
  "y", "year", "unit", "first", data = panel, base_period = "universal", anticipation = anticipation, bstrap = FALSE
)
averages <- function(type, prefix, anticipation = 0) {
  found <- did::aggte(cells(anticipation), type, bstrap = FALSE, cband = FALSE)
  setNames(as.list(found$att.egt), sprintf("%s[%d]", prefix, found$egt))[found$att.egt != 0]
}
by_cohort <- did::aggte(cells(0), "group", bstrap = FALSE, cband = FALSE)
panel$binned <- pmin(pmax(since, -3), 2)
two_way <- fixest::feols(y ~ i(binned, ref = -1) | unit + year, panel, cluster = ~unit)

jsonlite::write_json(
  list(
    event = averages("dynamic", "event"),
    anticipated = averages("dynamic", "event", 1),
    cohort = averages("group", "cohort"),
    period = averages("calendar", "period"),
    cohort_errors = by_cohort$se.egt,
    average = did::aggte(cells(0), "simple", bstrap = FALSE)$overall.att,
    two_way = list(estimates = unname(coef(two_way)), errors = unname(fixest::se(two_way)))
  ),
  "did.json", auto_unbox = TRUE, digits = NA, pretty = TRUE
)
