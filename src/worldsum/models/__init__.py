"""The four kinds of model. Each checks itself and lowers itself to a factor graph."""
