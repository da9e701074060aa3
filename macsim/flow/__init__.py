"""Joins the data to the engines: the public `Network`, simulation, verification and builds."""
