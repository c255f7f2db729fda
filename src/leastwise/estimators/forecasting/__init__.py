"""`learn(time=)`: a learnt model whose trend goes on past the data. Start at `choice.py`."""
