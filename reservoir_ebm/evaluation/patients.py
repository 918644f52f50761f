"""Which PhysioNet records the shipped models learned from, and which are kept for testing.

MIT-BIH follows the usual split between patients. Record 201 is in neither list, since it is the
same person as 202.
"""

MITDB_TRAIN = """
    101 106 108 109 112 114 115 116 118 119 122 124 203 205 207 208 209 215 220 223 230
""".split()  # noqa: SIM905

QTDB_TRAIN = """
    sel14046 sel14157 sel14172 sel15814 sel16483 sel16539 sel16773 sel16786 sel16795 sel17152
    sel17453 sel301 sel302 sel306 sel307 sel308 sel310 sele0104 sele0106 sele0107 sele0110
    sele0111 sele0112 sele0114 sele0116 sele0121 sele0122 sele0124 sele0126 sele0129 sele0133
    sele0136 sele0166 sele0170 sele0203 sele0210 sele0211 sele0303 sele0405 sele0406 sele0409
    sele0411 sele0509 sele0603 sele0604 sele0606 sele0607 sele0609 sele0612 sele0704
""".split()  # noqa: SIM905

MITDB_TEST = """
    100 103 105 111 113 117 121 123 200 202 210 212 213 214 219 221 222 228 231 232 233 234
""".split()  # noqa: SIM905
