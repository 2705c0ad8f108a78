"""Which guide or scheme can be trusted for a model: beside NUTS, on held-out data, and on data from its prior."""
