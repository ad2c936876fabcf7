"""What prints to std::cout, std::cerr or std::clog in libstdc++, by its mangled names.

These entries go before the code in the headers, which calls through pointers in the stream.
"""

from callfold.suggest.source.libraries.library_model import Model

STANDARD_STREAMS = ("_ZSt4cout", "_ZSt4cerr", "_ZSt4clog")

_TRAITS = "St11char_traitsIcEE"
_PRINTS = ("system", "stream")
_VALUE = Model("o", returns=0, reasons=_PRINTS)
_TEXT = Model("o r", returns=0, reasons=_PRINTS)
_MANIPULATORS = "dec hex oct fixed scientific left right boolalpha showbase uppercase"

FAMILIES = {
    # The members: << of a number or an address, put, flush and write.
    r"_ZNSo(lsE([bstijlmxyfde]|PKv)|3putEc|5flushEv)": _VALUE,
    r"_ZNSo5writeEPKcl": _TEXT,
    # << of a character, of a string, and of what std::setw and its like return.
    rf"_ZStlsI{_TRAITS}RSt13basic_ostreamIcT_ES5_[cah]": _VALUE,
    rf"_ZStlsI{_TRAITS}RSt13basic_ostreamIcT_ES5_PK[cah]": _TEXT,
    rf"_ZSt16__ostream_insertIc{_TRAITS}\w+": _TEXT,
    rf"_ZStlsIc{_TRAITS}RSt13basic_ostreamIT_T0_ES6_St\d+_Set(w|precision|base|fillIS3_E)": _VALUE,
    # << of a manipulator calls it, and it may be the program's own.
    r"_ZNSolsEPFR(SoS_|St8ios_baseS0_)E": Model("o", "manipulate", reasons=_PRINTS),
    rf"_ZSt(4endl|4ends|5flush)Ic{_TRAITS}\w+": _VALUE,
    **{f"_ZSt{len(name)}{name}RSt8ios_base": _VALUE for name in _MANIPULATORS.split()},
}
