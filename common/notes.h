/* The kinds and fields of notes.def as constants, so that a mistyped or misread one does not compile. */
#pragma once

struct note_kind {
    char name[20];
};

struct number_field {
    char key[20];
};

struct text_field {
    char key[20];
};

#define GROUP(group)
#define NOTE(kind) __attribute__((unused)) static const struct note_kind note_kind_##kind = {#kind};
#define NUMBER(kind, key) __attribute__((unused)) static const struct number_field note_field_##kind##_##key = {#key};
#define TEXT(kind, key) __attribute__((unused)) static const struct text_field note_field_##kind##_##key = {#key};
#include "common/notes.def"
#undef GROUP
#undef NOTE
#undef NUMBER
#undef TEXT

#define NOTE(kind) (&note_kind_##kind)
#define FIELD(kind, key) (&note_field_##kind##_##key)
