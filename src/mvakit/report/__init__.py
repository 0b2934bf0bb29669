"""Private. Plots and the HTML page, drawn from the contents of `results.json` alone."""
