-- Reply: the stored format, or nil for an empty namespace
return stored_format
