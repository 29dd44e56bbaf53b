import random

import pytest

from deltaspeech.corpus.text import normalize_text
from deltaspeech.language.lexicon import BACKGROUND

LABELS = "0 -1 3.5 .5 1,000 c c++ c# don't 'em ax-h h# 5% ? ß हिंदी ไม้ می\u200cروم བོད་ 你好 <s> </s>"


@pytest.mark.parametrize("label", [*LABELS.split(), *sorted(BACKGROUND)])
def test_labels_survive(label):
    assert normalize_text(label) == label


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("  Hello,\u00a0WORLD! ", "hello world"),
        ("Cafe\u0301 don’t", "café don't"),
        ("[door slams] one <noise> ++UM++ {breath} <UNK>", "one <unk>"),
        ("'Go on,' he said--and (then) left...", "go on he said and then left"),
        ("¿Qué? « Да » 你好，世界。 नमस्ते।", "qué да 你好 世界 नमस्ते"),
        ("İSTANBUL ΟΔΟΣ", "istanbul οδος"),
        ("[noise]", ""),
        ("one\u2013two\u2015three 1\u20122 well-known", "one two three 1 2 well-known"),
    ],
)
def test_case_punctuation_and_noises_go(text, expected):
    assert normalize_text(text) == expected


@pytest.mark.parametrize(
    ("text", "language", "expected"),
    [
        ("IŞIK İki i\u0307ki", "tr", "ışık iki iki"),
        ("SIFIR", "az-Latn", "sıfır"),
        ("SIX", "en", "six"),
        ("ŞI", "ro", "și"),
        ("كيك", "fa", "کیک"),
        ("አንድ፡ሁለት፣ሶስት።አራት::አምስት", None, "አንድ ሁለት ሶስት አራት አምስት"),
        ("Ինչպե՞ս ես։Լա՜վ՝այո", None, "ինչպես ես լավ այո"),
        ("ΝΑΙ\u0387ΟΧΙ\u037e σ᾽ αυτό", None, "ναι οχι σ' αυτό"),
        ("བོད་སྐད།ཡིན།", None, "བོད་སྐད ཡིན"),
        ("نعـــم،لا۔ﻻ", None, "نعم لا لا"),
        ("בית־ספר צה״ל ג׳", None, "בית-ספר צה״ל ג׳"),
        ("មួយ។ពីរ တစ်၊နှစ်။", None, "មួយ ពីរ တစ် နှစ်"),
        ("ｺｰﾋｰ・ＴＶ〈三〉.四 ３．５ 1，2", None, "コーヒー tv 三 四 3.5 1 2"),
        ("col·legi пʼять ʻāina tʼa", None, "col·legi п'ять ʻāina tʼa"),
        ("\u22125 \u20137 5‰ ٥٪ 12\u202f500", None, "-5 -7 5‰ ٥٪ 12500"),
        ("።", None, "።"),
    ],
)
def test_normalize_text_follows_script_and_language(text, language, expected):
    assert normalize_text(text, language) == expected


@pytest.mark.parametrize("language", [None, "tr"])
def test_normalising_twice_changes_nothing(language):
    rng = random.Random(0)
    pieces = [*"aZİΣß1 .,'’-[]<>{}+()\u0301\u00ad\u200b", "<s>", "unk", *"I፡你·‰ʼяＡ\u0307"]
    for _ in range(5000):
        once = normalize_text("".join(rng.choices(pieces, k=rng.randint(0, 10))), language)
        assert normalize_text(once, language) == once == " ".join(once.split())
