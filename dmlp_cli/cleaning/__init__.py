"""From a data set and what people said about it to a decision on every row. It joins the audit and the purifier."""
