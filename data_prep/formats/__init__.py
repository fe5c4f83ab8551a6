"""One reader a raw format. `data_prep.known` and `data_prep.own` choose among them."""
