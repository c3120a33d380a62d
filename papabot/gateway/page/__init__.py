"""The page that `papabot serve` shows. It only calls operations and draws the view."""
