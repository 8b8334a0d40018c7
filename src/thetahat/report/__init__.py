"""Tables, plots and HTML, drawn from plain values."""
