"""The one notion of time: a step, a series, and a row's neighbours."""
