"""The page that the Perceptrons tab serves and report.html holds. Python makes each view; page.js places it."""
