"""The store file: its tables, its lock, its upgrades, and the engines that run queries."""
