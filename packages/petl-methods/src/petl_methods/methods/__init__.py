"""The tuning methods. Importing one here enrols it in `parse`, `load` and the contract test."""

from petl_methods.methods.adapter import Adapter as Adapter
from petl_methods.methods.bitfit import BitFit as BitFit
from petl_methods.methods.freeze import Freeze as Freeze
from petl_methods.methods.full import Full as Full
from petl_methods.methods.hpt import HPT as HPT
from petl_methods.methods.linear_probe import LinearProbe as LinearProbe
from petl_methods.methods.lora import LoRA as LoRA
from petl_methods.methods.ssf import SSF as SSF
