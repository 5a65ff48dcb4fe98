"""Questions about many logs. An unchanged log costs a stat and a lookup."""
