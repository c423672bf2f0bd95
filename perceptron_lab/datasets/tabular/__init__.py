"""From a table of any cells to the numbers that training needs. Where two readings are plausible, it asks."""
