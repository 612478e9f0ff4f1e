"""All that only the workflow needs. The library never imports it."""
