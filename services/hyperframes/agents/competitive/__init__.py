"""The competitive expert: reads names and prices from competitors' product pages."""
