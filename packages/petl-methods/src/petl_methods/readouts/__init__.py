"""Reading every block of a transformer: pooling its tokens, and a head that is fitted in closed form."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
