"""A partly labelled run as a whole: its labelled examples, weighted to stand for all of them."""
