"""The distribution expert: gives each recipient what their role allows, once."""
