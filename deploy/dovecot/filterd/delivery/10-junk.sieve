# Files spam in Junk. In shadow mode this header is the other filter's, so that one decides.
#
# A user keeps a sender's mail in the inbox by making a folder named "Not junk from ADDRESS" or "Not junk from DOMAIN".
# Either way the message is filed here, so it never reaches the user's own script, with its replies and redirects.
#
# Do not use `include :personal` for this. It fails to compile for a user who has no scripts, even with `:optional`,
# and for a user who has only ~/.dovecot.sieve it runs that script, whatever name it is given.
require ["fileinto", "mailbox", "regex", "variables"];

if header :is "X-Spam-Flag" "YES" {
    # The sender writes From, so only plain characters may go into a folder's name.
    if address :regex "From" "^[a-z0-9_+=-][a-z0-9_+=.-]{0,63}@([a-z0-9][a-z0-9.-]{0,127})$" {
        set :lower "address" "${0}";
        set :lower "domain" "${1}";
        if anyof (mailboxexists "Not junk from ${address}", mailboxexists "Not junk from ${domain}") {
            fileinto "INBOX";
            stop;
        }
    }
    fileinto :create "Junk";
}
