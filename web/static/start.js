// A reload then asks for the page, instead of sending the form again and making another key.
history.replaceState(null, "", location.href);
