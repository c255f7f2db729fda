"""What plots draw on."""

from leastwise.inference.plot_data import PlotData

__all__ = ["PlotData"]
