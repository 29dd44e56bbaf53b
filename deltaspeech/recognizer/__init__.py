"""Front end, lexicon, grammar and acoustic model, trained and used as one."""
