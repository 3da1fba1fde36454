# Beyond the thesis: two corpora at once, with the default recipe. DATA is Clotho, and OTHER is AudioCaps.
title: Mixed training
methods:
  One corpus: {}
  Mixed: {mix: [OTHER]}
  Mixed, with a corpus token: {mix: [OTHER], token: corpus}
