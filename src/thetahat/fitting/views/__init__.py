"""The plain values behind the plots and reports of fits and comparisons."""
