from codesearch.config.checked import Settings as Settings
