"""Rose, the web dashboard. Pages are rendered here from what Redis holds; the browser only refreshes and plots."""
