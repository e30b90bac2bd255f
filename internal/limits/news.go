package limits

// NewsSeconds is how long a node keeps a replica's call waiting while it has nothing to say.
const NewsSeconds = 5
