"""Praat's backslash trigraphs, with which older TextGrids spell every character outside ASCII."""

import re

# Each entry is the two characters that follow the backslash, then the text that they stand for.
_ENTRIES = (
    # Latin and phonetic letters
    """
    9-ʢ 9eʕ ?-ʡ ?gʔ A"Ä A'Á A;Ą A^Â A`À AeÆ AoÅ A~Ã C'Ć C,Ç C<Č D-Đ D<Ď E"Ë E'É E;Ę E<Ě E^Ê E`È FIﬁ FLﬂ G<Ǧ G^ʛ I"Ï
    I'Í I^Î I`Ì L/Ł N'Ń N<Ň N~Ñ O"Ö O'Ó O.ʘ O/Ø O:Ő O^Ô O`Ò Oeɶ O~Õ R<Ř S'Ś S,Ş S<Š T,Ţ T<Ť ThÞ U"Ü U'Ú U:Ű U^Û U`Ù
    UoŮ V^ⱱ Y"Ÿ Y'Ý Z!Ż Z'Ź Z<Ž a"ä a'á a;ą a^â a_ª a`à abɒ aeæ aoå asɑ atɐ ayɒ a~ã b^ɓ bcʙ c'ć c,ç c<č ccɕ ctɔ d-đ
    d.ɖ d<ď dZʤ d^ɗ dhð dzʣ e"ë e'é e-ɘ e;ę e<ě e^ê e`è efɛ erɜ f.ɽ fdƒ ffɸ fhɾ g<ǧ g^ɠ gcɢ gfɣ gsɡ h-ħ h^ɦ hcʜ hjɧ
    hsʊ htɥ i"ï i'í i-ɨ i^î i`ì icɪ idɿ irʅ j-ɟ j^ʄ jcʝ kbɞ l-ɬ l.ɭ l/ł lcʟ lzɮ l~ɫ mjɱ mlɰ mtɯ n'ń n.ɳ n<ň ncɴ ngŋ
    njɲ n~ñ o"ö o'ó o-ɵ o/ø o:ő o^ô o_º o`ò oeœ o~õ r.ɻ r<ř rcʀ rhɤ riʁ rlɺ rtɹ s'ś s,ş s.ʂ s<š shʃ srɚ ssß swə t,ţ
    t.ʈ t<ť tSʧ thþ tsʦ u"ü u'ú u-ʉ u:ű u^û u`ù uoů vsʋ vtʌ wtʍ y"ÿ y'ý ycʏ ytʎ z!ż z'ź z.ʐ z<ž zcʑ zhʒ |-ǂ |1ǀ |2ǁ
    """,
    # Greek letters
    """
    AlΑ BeΒ CiΧ DeΔ EpΕ EtΗ FiΦ GaΓ IoΙ KaΚ LaΛ MuΜ NuΝ OmΩ OnΟ PiΠ PsΨ RoΡ SiΣ TaΤ TeΘ UpΥ XiΞ ZeΖ alα beβ bfβ cfχ
    ciχ deδ epε etη f2ϕ fiφ gaγ ioι kaκ laλ muμ nuν o2ϖ omω onο piπ psψ roρ s2ς siσ t2ϑ taτ teθ tfθ upυ xiξ zeζ
    """,
    # Hebrew letters and points
    """
    9+\u05e2 ?+\u05d0 B+\u05d1 C%\u05e5 C+\u05e6 D+\u05d3 G+\u05d2 H+\u05d4 J+\u05d9 K%\u05da K+\u05db L+\u05dc
    M%\u05dd M+\u05de N%\u05df N+\u05e0 P%\u05e3 P+\u05e4 Q+\u05e7 R+\u05e8 S+\u05e1 T+\u05ea V+\u05d5 W+\u05e9
    X+\u05d7 Y+\u05d8 Z+\u05d6 cE\u05b5 dq\u05bc hI\u05b4 hO\u05b9 pA\u05b7 qA\u05b8 qU\u05bb sE\u05b6
    sU\u05d5\u05bc vO\u05d5\u05b9
    """,
    # Diacritics, modifier letters and tone letters
    """
    ''\u030b '-\u1dc7 '1ˈ '2ˌ '^\u0301 +v\u031f -'\u1dc4 -/\u0336 -1˩ -2˨ -3˧ -4˦ -5˥ -^\u0304 -`\u1dc6 -v\u0320 .fˑ
    .v\u0323 //\u0338 0^\u030a 0v\u0325 3v\u0339 :^\u0308 :fː :v\u0324 Dv\u033b LI\u035c N^\u0306 Nv\u032a T(\u0318
    T)\u0319 T^\u031d Tv\u031e Uv\u033a ^9ˁ ^?ˀ ^Gᶭ ^Hʱ ^Mᵚ ^Nᵑ ^Yᶣ ^^\u0302 ^fᶠ ^gˠ ^hʰ ^jʲ ^lˡ ^mᵐ ^nⁿ ^sˢ ^wʷ ^xˣ
    ^yʸ `-\u1dc5 `^\u0300 ``\u030f apʼ cn\u031a cv\u031c fr\u1dc9 hr˞ li\u0361 mv\u033c nv\u032f rf\u1dc8 v^\u030c
    vv\u032c wv\u032b x^\u033d |dꜜ |uꜛ |v\u0329 ~/\u0334 ~<\u0334 ~^\u0303 ~v\u0330
    """,
    # Punctuation and symbols
    """
    !d¡ "l“ "p″ "r” 'a' 'p′ +-± --– ->→ -h\u00ad -m− ..⋯ .3∴ .c· /d∕ :-÷ <-← <<« <=⇐ <>↔ <_≤ =/≠ =3≡ =>⇒ =~≅ >>» >_≥
    ?d¿ At∀ Er∃ Lp£ NE↗ NW↖ O|∅ SE↘ SS§ SW↙ TM™ Tt⊥ Vr√ Y=¥ [f[ ]f] ^#⇑ ^|↑ _#⇓ _u‿ _|↓ an∧ bs\\ bu• c/¢ c=⊂ cl♣ co©
    cu¤ dd∂ dg° di♦ e=∈ eq⇔ eu€ f5❀ he♥ in∫ ni∩ no¬ o+⊕ oc∝ oo∞ or∨ ox⊗ pf☞ re® sp♠ su∑ tm™ un_ uu∪ xx× |f| ||¶ ~~≈
    """,
)
_TRIGRAPHS = {entry[:2]: entry[2:] for entries in _ENTRIES for entry in entries.split()}
_TRIGRAPHS |= {f"{sign} ": sign for sign in "%#^_$@"}  # unescaped, these select a text style or a link in Praat
_CANDIDATE = re.compile(r"\\([ -~]{2})")


def decode_trigraphs(text: str) -> str:
    r"""Replace each trigraph in `text` with its character. Any other backslash and the next two characters stay.

    >>> decode_trigraphs(r"\shi\:fp ni\n~o")
    'ʃiːp niño'
    """
    return _CANDIDATE.sub(lambda match: _TRIGRAPHS.get(match[1], match[0]), text)
