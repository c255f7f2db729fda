# Writes two published panels, which are not ours to copy, to a folder: Rscript published.R FOLDER
data(Fatalities, package = "AER")
data(Wages, package = "plm")
Wages$id <- rep(1:595, each = 7)
Wages$year <- rep(1976:1982, 595)
for (name in c("Fatalities", "Wages")) {
  write.csv(get(name), file.path(commandArgs(TRUE), paste0(name, ".csv")), row.names = FALSE, na = "")
}
