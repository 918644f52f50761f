"""Which PhysioNet records the shipped models learned from, and which are kept for testing.

`TRAINING` and `TESTING` list them by the name of each database's folder. MIT-BIH follows the usual
split between patients. Record 201 is in neither list, since it is the same person as 202.
"""

from pathlib import Path


def _listed(**databases: str) -> dict[str, list[str]]:
    return {database: names.split() for database, names in databases.items()}


TRAINING = _listed(
    mitdb="101 106 108 109 112 114 115 116 118 119 122 124 203 205 207 208 209 215 220 223 230",
    qtdb="""
        sel14046 sel14157 sel14172 sel15814 sel16483 sel16539 sel16773 sel16786 sel16795 sel17152
        sel17453 sel301 sel302 sel306 sel307 sel308 sel310 sele0104 sele0106 sele0107 sele0110
        sele0111 sele0112 sele0114 sele0116 sele0121 sele0122 sele0124 sele0126 sele0129 sele0133
        sele0136 sele0166 sele0170 sele0203 sele0210 sele0211 sele0303 sele0405 sele0406 sele0409
        sele0411 sele0509 sele0603 sele0604 sele0606 sele0607 sele0609 sele0612 sele0704
    """,
    ludb=" ".join(map(str, range(1, 131))),
    bidmc="""
        bidmc02 bidmc04 bidmc06 bidmc10 bidmc12 bidmc14 bidmc16 bidmc18 bidmc20 bidmc24 bidmc26
        bidmc28 bidmc30 bidmc32 bidmc34 bidmc36 bidmc38 bidmc40 bidmc42 bidmc44 bidmc46 bidmc48
        bidmc50 bidmc51 bidmc52 bidmc53
    """,
    cinc2015="""
        a165l a171l a172s a203l a279l a287l a301l a345l a377l a378s a391l a462s a512s a539l a807l
        a847l b332s b388s b485l b494s b722s b824s f236s f346s f500s f529l f543l f545l f592s f697l
        f751l t276s t384s t417l t418s v188s v318s v323l v348s v534s v571l v607l v701l v788s v813l
        v842s
    """,
    cinc2017="""
        A00001 A00002 A00003 A00004 A00006 A00007 A00008 A00009 A00011 A00012 A00013 A00014 A00016
        A00017 A00018 A00019 A00021 A00022 A00023 A00024 A00026 A00027 A00028 A00029 A00031 A00032
        A00033 A00034 A00036 A00037 A00038 A00039 A00041 A00042 A00043 A00044 A00046 A00047 A00048
        A00049 A00051 A00052 A00053 A00054 A00056 A00057 A00058 A00059 A00061 A00062 A00063 A00064
        A00066 A00067 A00068 A00069 A00071 A00072 A00073 A00074 A00076 A00077 A00078 A00079 A00081
        A00082 A00083 A00084 A00086 A00087 A00088 A00089 A00091 A00092 A00093 A00094 A00096 A00097
        A00098 A00099 A00101 A00102 A00103 A00104 A00106 A00107 A00108 A00109 A00111 A00112 A00113
        A00114 A00116 A00117 A00118 A00119 A00121 A00122 A00123 A00124 A00126 A00127 A00128 A00129
        A00131 A00132 A00133 A00134 A00136 A00137 A00138 A00139 A00141 A00142 A00143 A00144 A00146
        A00147 A00148 A00149 A00151 A00152 A00153 A00154 A00156 A00157 A00158 A00159 A00161 A00162
        A00163 A00164 A00166 A00167 A00168 A00169 A00171 A00172 A00173 A00174 A00176 A00177 A00178
        A00179 A00181 A00182 A00183 A00184 A00186 A00187 A00188 A00189 A00191 A00192 A00193 A00194
        A00196 A00197 A00198 A00199 A00201 A00202 A00203 A00204 A00206 A00207 A00208 A00209 A00211
        A00212 A00213 A00214 A00216 A00217 A00218 A00219 A00221 A00222 A00223 A00224 A00226 A00227
        A00228 A00229 A00231 A00232 A00233 A00234 A00236 A00237 A00238 A00239 A00241 A00242 A00244
        A00245 A00248 A00249 A00253 A00267 A00301 A00321 A00375 A00395 A00405 A00422 A00432 A00438
        A00441 A00456 A00465 A00473 A00509 A00519 A00520 A00524 A00551 A00585 A01006 A01070 A01299
        A01521 A01567 A01707 A01772 A01833 A02168 A02372 A02785 A02833 A03549 A03738 A04137 A04170
        A04186 A04216 A04452 A04522 A04701 A04735
    """,
    cudb="""
        cu01m.mat cu04m.mat cu06m.mat cu08m.mat cu10m.mat cu12m.mat cu15m.mat cu19m.mat cu22m.mat
        cu24m.mat cu29m.mat cu32m.mat cu34m.mat
    """,
    eegmat="Subject00_2.edf Subject01_2.edf Subject02_2.edf Subject03_2.edf",
)
TESTING = _listed(
    mitdb="""
        100 103 105 111 113 117 121 123 200 202 210 212 213 214 219 221 222 228 231 232 233 234
    """,
    svdb="802 810 826 843 850 857 863 869 878 885 892",
    wrist="s5_low_resistance_bike s5_run s8_run s8_walk",
    ludb=" ".join(map(str, range(131, 161))),
    bidmc="bidmc03 bidmc11 bidmc15 bidmc19 bidmc27 bidmc31 bidmc35 bidmc41 bidmc45 bidmc49",
    cinc2015="a272s a723l b455l f121l f572s t412s t709l v162s v398s",
)

# The detector and the model of the rhythm learn from more databases, and validate on some records.
BEATS_TRAINING = _listed(
    svdb="""
        801 805 806 809 822 823 825 828 829 842 845 846 849 852 854 856 859 860 862 865 866 868 874
        875 877 880 881 884 887 888 890 894
    """,
    wrist="""
        s2_high_resistance_bike s2_low_resistance_bike s2_walk s3_high_resistance_bike
        s3_low_resistance_bike s3_run s3_walk s4_run
    """,
    butppg="""
        100 102 103 104 106 107 108 110 111 112 115 116 119 120 123 124 127 128 131 132 135 136 139
        140 143 144 147 148
    """,
)
BUTPPG_TEST = "114 118 122 126 130 134 138 142 146".split()  # noqa: SIM905

# Seconds of tachycardia or fibrillation, model-labelled from plots of the records.
FIBRILLATION = {
    "cu01": [(215, 505)],
    "cu04": [(156, 208)],
    "cu10": [(318, 478)],
    "cu15": [(408, 505)],
    "cu22": [(339, 365), (395, 440)],
    "cu29": [(380, 445)],
    "cu06": [(186, 280)],
    "cu12": [(262, 300)],
    "cu24": [(358, 423)],
    "cu32": [(444, 488)],
}
CUDB_TEST = ["cu06", "cu12", "cu24", "cu32"]
ALARMS_TEST = ["f545l", "v318s", "v534s", "v607l", "v788s", "v842s", "a203l", "v701l"]
ALARM_S, CUDB_FS, BUTPPG_FS = 300, 250, 30

BEATS_VALIDATION = {
    "mitdb": ["101", "108", "114", "208", "220"],
    "qtdb": ["sel14046", "sel308", "sele0114"],
    "svdb": ["801", "823", "846", "860", "877", "888"],
    "bidmc": ["bidmc06", "bidmc20", "bidmc34", "bidmc46"],
    "cinc2015": ["a287l", "a512s", "b485l", "f500s", "t418s"],
    "cudb": ["cu29"],
    "wrist": ["s4_run"],
    "butppg": ["115", "127", "132", "139", "147"],
}


def verdicts(folder: Path) -> dict[str, str]:
    """What a challenge's people said of each record, from the folder's `labels.csv`."""
    return dict(row.split(",") for row in (folder / "labels.csv").read_text("utf-8").split())


def of_the_beats(physionet: Path, stage: str) -> dict[str, list[str]]:
    """By database, the records on which beats are learned (`train`) or validated (`val`)."""
    if stage == "val":
        return BEATS_VALIDATION
    graded = verdicts(physionet / "cinc2011")
    records = {name: TRAINING[name] for name in ("mitdb", "qtdb", "ludb", "bidmc", "cinc2017")}
    records |= BEATS_TRAINING | {
        "cudb": [name for name in FIBRILLATION if name not in CUDB_TEST],
        "cinc2015": [name for name in TRAINING["cinc2015"] if name not in ALARMS_TEST],
        "cinc2011": [name for name in list(graded)[::2] if graded[name] == "acceptable"],
        "chapman": sorted(path.stem for path in (physionet / "chapman").glob("*.hea")),
        "ptbxl": sorted(path.stem for path in (physionet / "ptbxl").glob("*.hea"))[:300],
    }
    return {
        database: [name for name in names if name not in BEATS_VALIDATION.get(database, ())]
        for database, names in records.items()
    }
