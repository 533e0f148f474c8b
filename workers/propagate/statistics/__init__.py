"""The statistics filter: degrees, and means, deviations and extremes of neighbours."""
