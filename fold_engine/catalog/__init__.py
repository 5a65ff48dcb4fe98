"""What lists and bills need of each log. An unchanged one costs a stat and a lookup."""
