"""Tools, and the rules, files and processes behind them."""
