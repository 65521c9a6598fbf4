-- Reply: now, the namespace
return {now(), string.sub(prefix, 2, -3)}
