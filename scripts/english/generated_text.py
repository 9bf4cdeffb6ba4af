"""Generated sentences of the kinds that novels lack: numbers, dates, commands and requests."""

import random
import re
from collections.abc import Iterator

# A {slot} is replaced by one of its choices, which may have slots of their own.
SLOTS = {
    "sentence": "{digits}|{digits}|{number}|{number}|{command}|{command}|{request}|{request}|{question}|{question}|"
    "{remark}|{remark}|{prompt}|{date}|{time}|{letters}",
    "digit": "zero|one|two|three|four|five|six|seven|eight|nine",
    "digits": "{digit}|{digit}|{digit} {digits}|{digit} {digit} {digits}|"
    "{digit} {digit} {digit} {digits}|{one} oh {digits}",
    "one": "one|two|three|four|five|six|seven|eight|nine",
    "teen": "ten|eleven|twelve|thirteen|fourteen|fifteen|sixteen|seventeen|eighteen|nineteen",
    "ten": "twenty|thirty|forty|fifty|sixty|seventy|eighty|ninety",
    "small": "{one}|{teen}|{ten}|{ten} {one}",
    "number": "{small}|{small}|{small} {unit}|{small} {unit}|{one} hundred|{one} hundred and {small}|"
    "{one} hundred {small}|{small} thousand|{small} thousand {one} hundred|{small} million|{small} point {digit}",
    "unit": "dollars|euros|pounds|cents|percent|degrees|miles|kilometers|meters|seconds|minutes|hours|days|weeks|years",
    "nth": "first|second|third|fourth|fifth|sixth|seventh|eighth|ninth",
    "ordinal": "{nth}|{nth}|twenty {nth}|tenth|eleventh|twelfth|thirteenth|fourteenth|fifteenth|sixteenth|seventeenth|"
    "eighteenth|nineteenth|twentieth|thirtieth|thirty first",
    "month": "january|february|march|april|may|june|july|august|september|october|november|december",
    "weekday": "monday|tuesday|wednesday|thursday|friday|saturday|sunday",
    "date": "{weekday}|{month}|{month} {ordinal}|the {ordinal} of {month}|{month} {ordinal} {year}|{when}",
    "year": "nineteen {ten} {one}|twenty {teen}|twenty twenty {one}|two thousand {one}",
    "hour": "{one}|{one}|ten|eleven|twelve",
    "time": "{hour} o'clock|{hour} thirty|{hour} fifteen|{hour} forty five|half past {hour}|{hour} a m|{hour} p m",
    "when": "today|tomorrow|tonight|this morning|this weekend|next week|on {weekday}|at {time}|in {small} minutes",
    "letter": "|".join("abcdefghijklmnopqrstuvwxyz"),
    "letters": "{letter}|{letter} {letter} {letters}",
    "command": "yes|no|okay|stop|start|go|up|down|left|right|on|off|back|forward|next|previous|play|pause|resume|"
    "repeat|cancel|confirm|enter|delete|undo|save|open|close|help|menu|home|search|select|mute|louder|exit|hello|"
    "goodbye|thanks|go {way}|turn {way}|move {way}|scroll {way}|volume up|volume down|zoom in|zoom out",
    "way": "up|down|left|right|back|forward",
    "request": "{do}|{do}|please {do}|{do} please|can you {do}|could you {do}|i want to {do}|i need to {do}|"
    "i'd like to {do}|hello please {do}|remind me to {do} {when}|don't forget to {do}",
    "do": "turn {onoff} the {device}|turn the {device} {onoff}|switch {onoff} the {device}|"
    "turn {onoff} the {room} {lamp}|"
    "{open} the {door}|{open} the {room} door|set a timer for {small} minutes|set an alarm for {time}|"
    "set the temperature to {small} degrees|play {media}|stop the music|call {person}|send {message} to {person}|"
    "{edit} {my} {item}|{edit} {my} {item}|add {food} to my shopping list|buy some {food}|order {food}|"
    "book {booking} for {date}|go to the {place}|schedule a meeting {when}|try again later|speak to an operator",
    "onoff": "on|off",
    "lamp": "light|lights|fan",
    "device": "light|lights|tv|radio|computer|phone|camera|microphone|fan|heating|alarm|printer|oven|music|screen",
    "room": "kitchen|bedroom|bathroom|living room|office|garage|garden|front",
    "open": "open|close|lock|unlock",
    "door": "door|window|car|gate",
    "media": "some music|the news|the next song|that video|a movie|a game|my messages",
    "person": "mom|dad|my wife|my husband|my friend|the doctor|the office|the police|my manager|customer service",
    "message": "a message|an email|a text|a photo|the report",
    "edit": "open|close|save|delete|check|change|update|print|copy|share|download|cancel|find|record|reset",
    "my": "my|the|your|this",
    "item": "file|folder|email|password|account|message|calendar|document|order|address|phone number|settings|"
    "appointment|website|app|photo|video|project|data|software|credit card|schedule|voice mail",
    "food": "milk|bread|eggs|coffee|tea|pizza|apples|bananas|chicken|cheese|rice|water",
    "booking": "a table|a flight|a taxi|a room|a ticket|an appointment",
    "place": "store|airport|station|hospital|bank|office|hotel|restaurant|supermarket|gym|pharmacy|main menu",
    "question": "what time is it|what's the weather like {when}|is it going to rain {when}|how are you|"
    "how are you doing|"
    "what's your name|where is the nearest {place}|how do i get to the {place}|how do i {do}|how much does it cost|"
    "can you hear me|are you free {when}|what are you doing {when}|do you have any {food}|did you {do}|"
    "what is {number}",
    "remark": "hello world|hi there|good morning|good afternoon|good evening|good night|thank you|thank you very much|"
    "you're welcome|excuse me|i'm sorry|no problem|see you {when}|nice to meet you|have a nice day|this is a test|"
    "testing one two three|this is a test of speech recognition|i don't know|i don't understand|that sounds good|"
    "my number is {digits}|it costs {number}|the meeting is {when}|i'll call you {when}|"
    "i'm going to the {place} {when}|"
    "the {device} is not working|the internet is down|i'm running late",
    "prompt": "press {digit} to {do}|to {do} press {digit}|please enter your {item}|please hold|please leave a message|"
    "you have {small} new messages|your {item} is not available|thank you for calling",
}


def generate_sentences(count: int) -> Iterator[list[str]]:
    rng = random.Random(0)
    choices = {slot: text.split("|") for slot, text in SLOTS.items()}

    def expand_slots(text: str) -> str:
        return re.sub(r"\{(\w+)\}", lambda slot: expand_slots(rng.choice(choices[slot[1]])), text)

    for _ in range(count):
        yield expand_slots("{sentence}").split()
