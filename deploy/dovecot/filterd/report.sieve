# Turns a move between folders into a report to filterd. It never changes or removes the message.
require ["copy", "environment", "imapsieve", "regex", "special-use", "variables",
         "vnd.dovecot.imapsieve", "vnd.dovecot.pipe"];

# A folder is known by its special use, or by one of these names in any letter case, as are the folders below it.
# Mail clients make such folders in their user's language, and seldom mark them.
set "junk" "Junk|Junk[ -]E-?mail|Junk Mail|Spam|Bulk Mail|Spamverdacht|(Courrier )?indésirables?|Correo no deseado";
set "junk" "${junk}|Posta indesiderata|Lixo Eletr(ô|ó)nico|Ongewenste e-mail|Skräppost|Wiadomości-śmieci";
set :lower "junk" "${junk}|Спам|Нежелательная почта|垃圾邮件|迷惑メール";
set "trash" "Trash|Bin|Deleted|Deleted Items|Deleted Messages|Papierkorb|Gelöschte .+|Corbeille|(É|é)léments supprimés";
set "trash" "${trash}|Papelera|Elementos eliminados|Cestino|Posta eliminata|Lixeira|Itens (Excluídos|Eliminados)";
set "trash" "${trash}|Prullenbak|Verwijderde items|Papperskorg|Borttaget|Kosz|Elementy usunięte";
set :lower "trash" "${trash}|Корзина|Удал(е|ё)нные|已删除|已删除邮件|ゴミ箱|削除済みアイテム";
# A folder directly below this one is named after a label of this classifier.
set :lower "teams" "Teams";
set "classifier" "route";

if environment :matches "imap.user" "*" {
    set "user" "${1}";
}

if environment :matches "imap.mailbox" "*" {
    set "to" "${1}";
    set :lower "lower_to" "${1}";
}

# Throwing mail away says nothing about it.
if anyof (string :regex "${lower_to}" "(^|[./])(${trash})([./]|$)", specialuse_exists "${to}" "\\Trash") {
    stop;
}

if allof (environment :is "imap.cause" "COPY", environment :matches "vnd.dovecot.mailbox-from" "*") {
    set "from" "${1}";
    set :lower "lower_from" "${1}";
    if anyof (string :regex "${lower_from}" "(^|[./])(${junk})([./]|$)", specialuse_exists "${from}" "\\Junk") {
        set "was_junk" "yes";
    } elsif anyof (string :regex "${lower_from}" "(^|[./])(${trash})([./]|$)", specialuse_exists "${from}" "\\Trash") {
        set "was_trash" "yes";
    }
}

if anyof (string :regex "${lower_to}" "(^|[./])(${junk})([./]|$)", specialuse_exists "${to}" "\\Junk") {
    if not string :is "${was_junk}" "yes" {
        pipe :copy "filterd-report" ["${user}", "spam", "spam"];
    }
    stop;
}

# Any other upload, such as a draft or an import, corrects nothing.
if not environment :is "imap.cause" "COPY" {
    stop;
}

# Mail may come back from Junk by way of Trash. Its header shows whether filterd had filed it there, and filterd knows
# whether the user had.
if string :is "${was_trash}" "yes" {
    if header :is "X-Spam-Flag" "YES" {
        set "was_junk" "yes";
    } else {
        pipe :copy "filterd-report" ["${user}", "spam", "restored"];
    }
}

if string :regex "${lower_to}" "(^|[./])${teams}[./]([^./]+)$" {
    if string :is "${was_junk}" "yes" {
        pipe :copy "filterd-report" ["${user}", "spam", "ham", "${classifier}", "${2}"];
    } else {
        pipe :copy "filterd-report" ["${user}", "${classifier}", "${2}"];
    }
} elsif string :is "${was_junk}" "yes" {
    pipe :copy "filterd-report" ["${user}", "spam", "ham"];
}
